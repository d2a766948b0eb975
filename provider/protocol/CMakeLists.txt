add_library(og_protocol STATIC names.c socket.c)
target_link_libraries(og_protocol PUBLIC og_base)

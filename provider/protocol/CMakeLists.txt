add_library(og_protocol STATIC names.c socket.c wait.c)

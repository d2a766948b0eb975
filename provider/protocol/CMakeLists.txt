add_library(og_protocol STATIC cores.c names.c socket.c wait.c)

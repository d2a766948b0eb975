add_library(og_base STATIC cores.c wait.c)

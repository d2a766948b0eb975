add_library(og_simt STATIC simt.cpp)

add_library(og_simt STATIC simt.cpp simt_tensor.cpp)

og_add_test(cuda_private_model SOURCES private_model_test.cpp LIBRARIES og_cuda_setup og_simt)

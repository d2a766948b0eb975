add_library(og_simt STATIC simt.cpp simt_tensor.cpp)
target_link_libraries(og_simt PRIVATE ${CMAKE_DL_LIBS})
# The models spend their time here, so it keeps -O3 where a sanitizer build lowers the rest.
target_compile_options(og_simt PRIVATE -O3)

og_add_test(cuda_private_model SOURCES private_model_test.cpp LIBRARIES og_cuda_setup og_simt)
# It holds every kernel of every class, which is slow to optimise; its time goes to og_simt.
target_compile_options(cuda_private_model_test PRIVATE -O1)
add_library(og_shared_memory_limits OBJECT shared_memory_limits.cpp)
og_add_test(cuda_aes_model SOURCES aes_model_test.cpp LIBRARIES og_aes_rig og_simt)

if(TARGET osslgpu_cuda)
    find_package(CUDAToolkit REQUIRED)
    og_add_test(cuda_aes_library SOURCES aes_library_test.c
        LIBRARIES og_aes_rig osslgpu_cuda CUDA::cudart_static)

    add_library(unready_driver SHARED unready_driver.c)
    set_target_properties(unready_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/unready_driver)
    og_add_test(cuda_start SOURCES start_test.c LIBRARIES og_kernels)
    add_dependencies(cuda_start_test unready_driver)
    target_compile_definitions(cuda_start_test PRIVATE
        UNREADY_DRIVER="$<TARGET_FILE:unready_driver>")
endif()
og_add_test(cuda_admission SOURCES admission_test.cpp LIBRARIES og_cuda_setup)
og_add_pytest(cuda_toolkits ${CMAKE_CURRENT_SOURCE_DIR}/test_toolkits.py)

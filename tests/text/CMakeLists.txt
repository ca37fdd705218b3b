hexlm_test(text hexlm_text)

# Our side of tools/compare_text.py.
add_executable(text_driver driver/main.cpp)
target_link_libraries(text_driver PRIVATE hexlm_text)
target_compile_options(text_driver PRIVATE -O0)

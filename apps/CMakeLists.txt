file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(hexlm ${sources})
target_include_directories(hexlm PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(hexlm PRIVATE hexlm_toolchain dep::cli11)
# Nothing here is hot, and optimizing CLI11 takes a minute.
target_compile_options(hexlm PRIVATE -O0)
set_target_properties(hexlm PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Libraries that play a phone's: see qnn.cpp.
add_library(stand_in_qnn MODULE qnn.cpp dsp.cpp hollow.cpp faults.cpp)
add_library(stand_in_driver MODULE driver.cpp)
set_target_properties(stand_in_qnn PROPERTIES OUTPUT_NAME QnnHtp)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cdsprpc LIBRARY_OUTPUT_DIRECTORY driver)
target_link_libraries(stand_in_qnn PRIVATE hexlm_options ${CMAKE_DL_LIBS})
target_link_libraries(stand_in_driver PRIVATE hexlm_options)
if(HEXLM_SANITIZE MATCHES undefined)  # it declares QNN's records in its own way, which this check takes for other types
  add_library(untyped_calls INTERFACE)  # a target, so that its option comes behind those of hexlm_options
  target_compile_options(untyped_calls INTERFACE -fno-sanitize=function)
  target_link_libraries(stand_in_qnn PRIVATE untyped_calls)
endif()
add_custom_command(TARGET stand_in_qnn POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink libQnnHtp.so libQnnSystem.so)

add_library(killer MODULE killer.cpp)
target_link_libraries(killer PRIVATE hexlm_options ${CMAKE_DL_LIBS})

add_library(hexlm_jni SHARED jni.cpp)
target_link_libraries(hexlm_jni PRIVATE hexlm_runtime hexlm_options)
set_target_properties(hexlm_jni PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH $ORIGIN)
if(NOT ANDROID)  # whose NDK has jni.h among its own headers
  find_path(JNI_HEADERS jni.h HINTS $ENV{JAVA_HOME}/include PATHS /usr/lib/jvm/default-java/include REQUIRED)
  target_include_directories(hexlm_jni SYSTEM PRIVATE ${JNI_HEADERS} ${JNI_HEADERS}/linux)
endif()
install(TARGETS hexlm_jni DESTINATION lib)
install(FILES Hexlm.kt Flows.kt DESTINATION share/hexlm)

# The SDK; or under scikit-build-core, the native part of the Python package.
if(SKBUILD)
  install(TARGETS hexlm hexlm_tools DESTINATION hexlm/native)
  return()
endif()

include(CMakePackageConfigHelpers)
set(libraries hexlm_runtime)
if(TARGET hexlm_tools)
  list(APPEND libraries hexlm_tools)
endif()
install(TARGETS hexlm DESTINATION bin)
install(TARGETS ${libraries} EXPORT hexlm DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT hexlm NAMESPACE hexlm:: FILE hexlm-config.cmake DESTINATION lib/cmake/hexlm)
write_basic_package_version_file(hexlm-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/hexlm.pc.in hexlm.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/hexlm-config-version.cmake DESTINATION lib/cmake/hexlm)
install(FILES ${PROJECT_BINARY_DIR}/hexlm.pc DESTINATION lib/pkgconfig)

if(ANDROID)
  install(FILES ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-android/libc++_shared.so DESTINATION lib)
endif()

# A board may have none of the libraries that were linked, so all but the C and C++ runtimes go along.
if(DEFINED HEXLM_TARGET_LIBRARIES)
  foreach(target hexlm hexlm_runtime)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)  # so that it serves their libraries too
  endforeach()
  install(CODE "
    set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM linux+elf)
    set(CMAKE_GET_RUNTIME_DEPENDENCIES_COMMAND ${CMAKE_OBJDUMP})
    set(CMAKE_MESSAGE_LOG_LEVEL ERROR)
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:hexlm> DIRECTORIES ${HEXLM_TARGET_LIBRARIES}
         PRE_EXCLUDE_REGEXES [[^(ld-linux|lib(c|m|gcc_s|stdc\\+\\+)\\.so)]] RESOLVED_DEPENDENCIES_VAR found)
    file(INSTALL \${found} DESTINATION \${CMAKE_INSTALL_PREFIX}/lib FOLLOW_SYMLINK_CHAIN)")
endif()

hexlm_test(formats hexlm_formats)

if(HEXLM_RUNTIME_ONLY)
  file(GLOB hub hub*.cpp)
  set_source_files_properties(${hub} PROPERTIES HEADER_FILE_ONLY ON)
endif()

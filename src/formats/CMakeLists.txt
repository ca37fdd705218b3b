hexlm_layer(formats USES base LIBRARIES dep::pcre2)

if(HEXLM_RUNTIME_ONLY)
  file(GLOB hub hub*.cpp)
  set_source_files_properties(${hub} PROPERTIES HEADER_FILE_ONLY ON)
else()
  target_link_libraries(hexlm_formats PRIVATE CURL::libcurl)
endif()

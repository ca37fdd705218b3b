hexlm_layer(npu USES cpu LIBRARIES ${CMAKE_DL_LIBS})
set_source_files_properties(emulator.cpp encoding.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "${HEXLM_VECTORIZED}")

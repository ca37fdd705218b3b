hexlm_layer(grammar USES text)
set_source_files_properties(token_filter.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "${HEXLM_VECTORIZED}")

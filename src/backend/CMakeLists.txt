hexlm_layer(backend USES graph)
set_source_files_properties(logits.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${HEXLM_VECTORIZED}")

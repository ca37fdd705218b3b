hexlm_layer(image USES formats LIBRARIES dep::jpeg dep::png dep::webp)
set_source_files_properties(resize.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${HEXLM_VECTORIZED}")

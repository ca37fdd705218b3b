hexlm_layer(api USES engine)
target_include_directories(hexlm_api PUBLIC ${PROJECT_SOURCE_DIR}/include)

hexlm_layer(hub USES formats LIBRARIES CURL::libcurl OpenSSL::Crypto)

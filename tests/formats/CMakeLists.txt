hexlm_test(formats hexlm_hub OpenSSL::Crypto)

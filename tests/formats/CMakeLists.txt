hexlm_test(formats hexlm_formats)

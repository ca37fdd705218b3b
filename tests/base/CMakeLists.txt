hexlm_test(base)

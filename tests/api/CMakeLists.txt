hexlm_test(api hexlm_runtime)

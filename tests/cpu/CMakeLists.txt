hexlm_test(cpu hexlm_cpu)

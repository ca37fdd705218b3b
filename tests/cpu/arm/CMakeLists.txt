function(test_on cpu best_isa)
  add_test(NAME ${cpu} COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu ${cpu} $<TARGET_FILE:cpu_test> ${ARGN})
  set_tests_properties(${cpu} PROPERTIES ENVIRONMENT HEXLM_TEST_BEST_ISA=${best_isa})
endfunction()

# The test `cpu` runs on every instruction set. These show that each CPU gets its best, and meets no instruction it lacks.
set(lesser --gtest_filter=Dispatch.*:QuantizedProduct.*:CpuModel.Quantized*)
test_on(max i8mm --gtest_filter=Dispatch.*)
test_on(cortex-a76 dotprod ${lesser})
test_on(cortex-a53 neon ${lesser})

# The limits are a tenth above what GCC 12 makes, and so catch a tile that spills or a loop that is not unrolled.
function(count_loop name)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-inner-loop ${CMAKE_OBJDUMP} $<TARGET_FILE:hexlm_cpu> ${ARGN})
endfunction()
count_loop(dotprod_prefill_loop "Dotprod.*, float>::pass_rows<4" sdot 256 455)
count_loop(dotprod_decode_loop "Dotprod.*, float>::stream<16, 1" sdot 64 360)
count_loop(i8mm_prefill_loop "I8mm, float>::pass_rows<4" smmla 128 420)
count_loop(dotprod_attention_loop "DotprodArithmetic>::run_tile<3, 2" sdot 24 44)
count_loop(i8mm_attention_loop "I8mmArithmetic>::run_tile<6, 2" smmla 24 39)

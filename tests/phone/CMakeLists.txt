# A program of its own: once a process has found the DSP's driver, it is a phone for good.
hexlm_test(phone hexlm_toolchain)
target_compile_definitions(phone_test PRIVATE HEXLM_STAND_IN="$<TARGET_FILE_DIR:stand_in_qnn>")
add_dependencies(phone_test stand_in_qnn stand_in_driver)
set_tests_properties(phone PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand_in_driver>)

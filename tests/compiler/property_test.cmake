kiln_add_oclgrind_test(${name} "~[large]" KILN_TEST_SEEDS=16-35)

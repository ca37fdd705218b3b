hexlm_layer(base LIBRARIES dep::fmt dep::json dep::xxhash Threads::Threads)

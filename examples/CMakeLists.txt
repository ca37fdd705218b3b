# A project of its own, against an installed SDK: cmake -S examples -B out -DCMAKE_PREFIX_PATH=SDK
cmake_minimum_required(VERSION 3.22)
project(hexlm_examples C CXX)

find_package(hexlm REQUIRED)
add_executable(chat_cpp chat.cpp)
add_executable(chat_c chat.c)
target_link_libraries(chat_cpp PRIVATE hexlm::hexlm)
target_link_libraries(chat_c PRIVATE hexlm::hexlm)

# A project of its own, which sees ringcast only as it is installed.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)
find_package(ringcast 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE ringcast::sim ringcast::calibration)

add_executable(engine_bench bench/engine_bench.cpp)
target_link_libraries(engine_bench PRIVATE ringcast_sim)
add_executable(fabric_bench EXCLUDE_FROM_ALL bench/fabric_bench.cpp)
target_link_libraries(fabric_bench PRIVATE ringcast_sim)
add_executable(fault_study EXCLUDE_FROM_ALL bench/fault_study.cpp)
target_link_libraries(fault_study PRIVATE ringcast_calibration)
target_compile_definitions(fault_study PRIVATE RINGCAST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(STATUS "Catch2 was not found, so the tests are not built")
  return()
endif()

# Debian 12 has Catch2 2 and Ubuntu 24.04 has 3; tests/catch.hpp includes whichever is there.
add_library(ringcast_test_main STATIC main.cpp)
target_link_libraries(ringcast_test_main PUBLIC Catch2::Catch2 ringcast_sim)
target_compile_definitions(ringcast_test_main PUBLIC
  RINGCAST_SOURCE_DIR="${PROJECT_SOURCE_DIR}" RINGCAST_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
# Optimising the test cases themselves costs more time than it saves.
target_compile_options(ringcast_test_main PUBLIC -O0)

# One program, and one CTest entry, for each folder.
function(ringcast_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  set_target_properties(${folder}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  if(RINGCAST_ONE_UNIT)
    set_target_properties(${folder}_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  endif()
  target_link_libraries(${folder}_tests PRIVATE ringcast_test_main ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

ringcast_tests(sim)
ringcast_tests(calibration ringcast_calibration)
file(GLOB suites CONFIGURE_DEPENDS *.cmake)
foreach(suite IN LISTS suites)
  include(${suite})
endforeach()

add_test(NAME cli COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli/commands.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

# Always compiled, so that the targets keep up with the parsers. tests/fuzz/run links and runs them.
add_library(fuzz_targets OBJECT fuzz/parsers.cpp)
target_link_libraries(fuzz_targets PUBLIC ringcast_calibration)
target_compile_definitions(fuzz_targets PRIVATE RINGCAST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

option(RINGCAST_FUZZ "Link the fuzz targets with libFuzzer, which needs clang" OFF)
if(RINGCAST_FUZZ)
  add_executable(fuzz_parsers)
  target_link_libraries(fuzz_parsers PRIVATE fuzz_targets)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
else()
  target_compile_options(fuzz_targets PRIVATE -O0)
endif()

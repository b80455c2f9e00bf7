add_test(NAME traces
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/traces/check.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ringcast)

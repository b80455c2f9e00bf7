cmake_minimum_required(VERSION 3.22)
project(ringcast VERSION 0.1.0 LANGUAGES CXX)

option(RINGCAST_TESTS "Build the tests and benchmarks" ON)
option(RINGCAST_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
# The least work in all, but on one core, and any change compiles the whole target again.
option(RINGCAST_ONE_UNIT "Compile each target as one unit, as CI's checks do" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Without fused multiply-add, every machine rounds alike and gives the same prediction.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-semantic-interposition>")
# GCC takes a source file of a unity build for a header, and warns about its local types.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>")
# From GCC 12, -O2 joins neighbouring fields into one wide load. When they have just been stored one
# by one, as a Range's or a Task's often have, the processor must wait for the stores to finish.
add_compile_options(
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,GNU>,$<CONFIG:Release>>:-fno-tree-slp-vectorize>")
if(RINGCAST_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  # These check every member access, which slows the build, and ASan finds most of what they would.
  add_compile_options(-fno-sanitize=alignment,null,pointer-overflow,vptr)
  # Clang 14 cannot compile a coroutine with this one.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)

# Compiles each folder of a target as one unit, which takes a third of the time.
function(ringcast_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    if(RINGCAST_ONE_UNIT)
      set(group all)
    endif()
    if(EXISTS ${path})
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()

add_subdirectory(sim)
add_subdirectory(calibration)
add_subdirectory(cli)
add_subdirectory(runtime)
add_subdirectory(python)
include(cmake/Install.cmake)

if(RINGCAST_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

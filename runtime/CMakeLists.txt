set(RINGCAST_GPU AUTO CACHE STRING "Build ringcast-run's GPU back end: ON, OFF or AUTO")

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "MPI was not found, so ringcast-run is not built")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS check/*.cpp cpu/*.cpp launch/*.cpp measure/*.cpp program/*.cpp)
add_library(ringcast_runtime STATIC ${sources})
ringcast_compile_by_folder(ringcast_runtime)
target_link_libraries(ringcast_runtime PUBLIC ringcast_sim MPI::MPI_CXX PRIVATE Eigen3::Eigen)

file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_executable(ringcast-run ${commands})
ringcast_compile_by_folder(ringcast-run)
target_link_libraries(ringcast-run PRIVATE ringcast_runtime ringcast_terminal)

# CUDA's libraries do not run under AddressSanitizer.
if(RINGCAST_GPU AND NOT RINGCAST_SANITIZE)
  include(Gpu.cmake)
endif()
if(TARGET ringcast_gpu)
  target_link_libraries(ringcast-run PRIVATE ringcast_gpu)
else()
  target_sources(ringcast-run PRIVATE gpu/absent.cpp)
endif()
set_target_properties(ringcast-run PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

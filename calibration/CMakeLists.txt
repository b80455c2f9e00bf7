file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ringcast_calibration STATIC ${sources})
ringcast_compile_by_folder(ringcast_calibration)
target_link_libraries(ringcast_calibration PUBLIC ringcast_sim PRIVATE Eigen3::Eigen)

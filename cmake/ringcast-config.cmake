# Gives ringcast::sim and ringcast::calibration. They are static, and so need all that they link.
include(CMakeFindDependencyMacro)
find_dependency(Boost 1.74 CONFIG)
find_dependency(Eigen3 3.4 NO_MODULE)
find_dependency(fmt)
find_dependency(nlohmann_json)
find_dependency(Threads)
find_dependency(yaml-cpp)
include(${CMAKE_CURRENT_LIST_DIR}/ringcast-targets.cmake)

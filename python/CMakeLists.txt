# Only pip builds this, through scikit-build-core, which brings nanobind.
if(NOT SKBUILD)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS module.cpp)
target_compile_definitions(_core PRIVATE RINGCAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE ringcast_calibration)

install(TARGETS _core DESTINATION ringcast COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS ringcast DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel EXCLUDE_FROM_ALL)

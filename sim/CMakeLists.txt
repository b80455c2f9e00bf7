file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB shipped CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/calibration/profiles/*.json
  ${PROJECT_SOURCE_DIR}/sim/workload/histograms/*.json
  ${PROJECT_SOURCE_DIR}/sim/model/presets/*.json
  ${PROJECT_SOURCE_DIR}/topologies/*.yaml)

list(JOIN shipped "," shipped_list)
list(TRANSFORM shipped PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(OUTPUT shipped_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFILES=${shipped_list}
          -DOUTPUT=shipped_files.cpp -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${shipped} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)

add_library(ringcast_sim STATIC ${sources} shipped_files.cpp)
ringcast_compile_by_folder(ringcast_sim)
target_compile_features(ringcast_sim PUBLIC cxx_std_20)
target_include_directories(ringcast_sim PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(ringcast_sim
  PUBLIC Boost::headers fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE ${YAML_CPP_LIBRARIES})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB shipped CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/calibration/profiles/*.json
  ${PROJECT_SOURCE_DIR}/libraries/*.yaml
  ${PROJECT_SOURCE_DIR}/sim/workload/histograms/*.json
  ${PROJECT_SOURCE_DIR}/sim/workload/kernels.yaml
  ${PROJECT_SOURCE_DIR}/sim/model/families.jsonc
  ${PROJECT_SOURCE_DIR}/sim/model/presets/*.json
  ${PROJECT_SOURCE_DIR}/sim/report/page/*
  ${PROJECT_SOURCE_DIR}/topologies/*.yaml)

# Each report carries its own copy of Chart.js, so that it opens offline.
find_file(RINGCAST_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js
  DOC "Chart.js 3.9, as one script")
set(chart_js "")
if(EXISTS ${RINGCAST_CHART_JS})
  set(chart_js ${RINGCAST_CHART_JS})
else()
  message(WARNING "Chart.js was not found, so --report will not work. "
    "Install libjs-chart.js, or set RINGCAST_CHART_JS to chart.min.js.")
endif()

list(JOIN shipped "," shipped_list)
list(TRANSFORM shipped PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(OUTPUT shipped_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFILES=${shipped_list}
          -DCHART_JS=${chart_js} -DOUTPUT=shipped_files.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${shipped} ${chart_js} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)

add_library(ringcast_sim STATIC ${sources} shipped_files.cpp)
ringcast_compile_by_folder(ringcast_sim)
target_compile_features(ringcast_sim PUBLIC cxx_std_20)
target_include_directories(ringcast_sim PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(ringcast_sim
  PUBLIC Boost::headers fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE ${YAML_CPP_LIBRARIES})

# `cmake --install`: the programs, and libraries for find_package(ringcast).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS ringcast)
if(TARGET ringcast-run)
  set_target_properties(ringcast-run PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ringcast-run OPTIONAL)
endif()

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/ringcast)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/ringcast)
foreach(library sim calibration)
  set_target_properties(ringcast_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS ringcast_${library} EXPORT ringcast-targets INCLUDES DESTINATION ${headers})
  install(DIRECTORY ${library} DESTINATION ${headers} FILES_MATCHING PATTERN *.hpp)
endforeach()
install(EXPORT ringcast-targets NAMESPACE ringcast:: DESTINATION ${package})

write_basic_package_version_file(ringcast-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/ringcast-config.cmake ${PROJECT_BINARY_DIR}/ringcast-config-version.cmake
  DESTINATION ${package})

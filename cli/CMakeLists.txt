# Argument parsing and tables, which ringcast-run shares.
add_library(ringcast_terminal STATIC command.cpp progress_line.cpp table.cpp)
target_compile_definitions(ringcast_terminal PRIVATE RINGCAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(ringcast_terminal PUBLIC ringcast_sim PRIVATE CLI11::CLI11)

file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_executable(ringcast main.cpp ${commands})
ringcast_compile_by_folder(ringcast)
target_link_libraries(ringcast PRIVATE ringcast_calibration ringcast_terminal)

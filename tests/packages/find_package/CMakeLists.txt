# A project that uses an installed mvcckit.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C CXX)

find_package(mvcckit 0.1 REQUIRED)

foreach(program quick_start umbrella)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE mvcckit::mvcckit)
endforeach()

add_executable(quick_start_c quick_start.c)
target_link_libraries(quick_start_c PRIVATE mvcckit::c_api)

add_executable(with_ssi_c quick_start.c)
target_link_libraries(with_ssi_c PRIVATE mvcckit::c_ssi)

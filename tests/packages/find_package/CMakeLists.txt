# A project that uses an installed mvcckit.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES CXX)

find_package(mvcckit 0.1 REQUIRED)

foreach(program quick_start umbrella)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE mvcckit::mvcckit)
endforeach()

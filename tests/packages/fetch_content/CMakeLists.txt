# A project that fetches mvcckit. Configure it with -DREPOSITORY=URL -DCOMMIT=HASH.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C CXX)

include(FetchContent)
FetchContent_Declare(mvcckit GIT_REPOSITORY "${REPOSITORY}" GIT_TAG "${COMMIT}")
FetchContent_MakeAvailable(mvcckit)

foreach(program quick_start umbrella)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE mvcckit::mvcckit)
endforeach()

add_executable(quick_start_c quick_start.c)
target_link_libraries(quick_start_c PRIVATE mvcckit::c_api)

cmake_minimum_required(VERSION 3.22)
project(stepscope VERSION 0.1.0 LANGUAGES CXX)

option(STEPSCOPE_TESTS "Build replay_host, the unit tests and the benchmarks" ON)
option(STEPSCOPE_SAMPLES "Build the CUDA samples when nvcc is present" ON)
option(STEPSCOPE_PCH "Precompile the standard headers" ON)
option(STEPSCOPE_UNITY "Compile the files of each layer as one unit" ON)
option(STEPSCOPE_WERROR "Treat warnings as errors" OFF)
set(STEPSCOPE_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layer.cmake)

# Each of these folders is a layer; docs/internals/architecture.md says which may use which.
stepscope_layer(trace)
stepscope_layer(analysis trace)
stepscope_split_unit(analysis tools compare fleet live stats parity)
stepscope_split_unit(analysis judging model sites gpu ranks replay rules warnings)
stepscope_layer(sink trace stepscope::sqlite)
stepscope_layer(source sink stepscope::readers)
stepscope_layer(report analysis)
stepscope_layer(settings analysis)
target_include_directories(settings SYSTEM BEFORE PRIVATE ${PROJECT_BINARY_DIR}/json)
stepscope_layer(job report settings source)
stepscope_layer(cli job stepscope::http)
# The GPU bundle's command leaves these out.
set_source_files_properties(cli/serve.cpp cli/http_server.cpp PROPERTIES UNITY_GROUP serve)
include(cmake/Agent.cmake OPTIONAL)
include(cmake/Assets.cmake OPTIONAL)

add_library(stepscope_main OBJECT cli/main.cpp)
add_executable(stepscope $<TARGET_OBJECTS:stepscope_main>)
# Commands register themselves, so nothing refers to their objects.
target_link_libraries(stepscope PRIVATE -Wl,--whole-archive cli -Wl,--no-whole-archive)
include(cmake/Install.cmake OPTIONAL)

if(STEPSCOPE_SAMPLES AND EXISTS ${PROJECT_SOURCE_DIR}/samples/CMakeLists.txt)
  add_subdirectory(samples)
endif()
if(STEPSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

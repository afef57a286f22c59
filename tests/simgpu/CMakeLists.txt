# The simulated GPU, beside the fakes in build/replay. README.md describes it.
set(folder ${PROJECT_BINARY_DIR}/replay)

add_library(simgpu SHARED gpu.cpp records.cpp simgpu.cpp)
target_link_libraries(simgpu PRIVATE replay)
# In a bundle of the GPU check, the second folder holds the C++ runtime and liblzma.
set_target_properties(simgpu replay recorded_counters PROPERTIES
  BUILD_RPATH_USE_ORIGIN ON BUILD_RPATH $ORIGIN/../lib/system LIBRARY_OUTPUT_DIRECTORY ${folder})
add_dependencies(simgpu fake_cupti_13 fake_cupti_12 fake_cupti_12_4 fake_cuda fake_nvml)

# Under site-packages, its frames count as a library's and not as the user's.
foreach(file python/__init__.py python/torch_backend.py python/torch_device.cpp simgpu.h)
  get_filename_component(name ${file} NAME)
  configure_file(${file} ${folder}/site-packages/simgpu/${name} COPYONLY)
endforeach()
configure_file(with_simgpu ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with_simgpu COPYONLY)

add_library(forbid MODULE forbid.cpp)
set_target_properties(forbid PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
add_dependencies(simgpu forbid)

# Each kernel source becomes one module per instruction set and dtype, such as dense_avx2_float32.
kernels = {
  'dense': ['float64', 'float32'],
  'packing': ['float64', 'float32'],
  'compressed': ['float64', 'float32'],
  'sparse': ['float64', 'float32'],
  'multiplicative': ['float64', 'float32'],
  'gram': ['float64', 'float32'],
  'hals': ['float64', 'float32'],
  'projection': ['float64', 'float32'],
  'quadratic': ['float64'],
}
shared = files('entry.pxd', 'matrix.pxd', 'panel.pxi', 'simd.pxd', 'team.pxd', 'tile.pxd')

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw', '-mfma'],
  }
endif

builds = []
modules = {}
foreach build, flags : instruction_sets
  if build in get_option('simd')
    builds += build
    foreach kernel, dtypes : kernels
      foreach dtype : dtypes
        real = dtype == 'float64' ? 'double' : 'float'
        modules += {f'@kernel@_@build@_@dtype@': [kernel, flags + [f'-DREAL=@real@']]}
      endforeach
    endforeach
  endif
endforeach
facts = [
  '-DBUILDS="@0@"'.format(' '.join(builds)),
  '-DPROJECT_VERSION="@0@"'.format(meson.project_version()),
]
modules += {'runtime': ['runtime', facts], 'team': ['team', []]}

cython = find_program('cython')
openmp = dependency('openmp', required: get_option('openmp'))
numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true)
c_args = [
  '-isystem', numpy_include.stdout().strip(),
  '-DNPY_NO_DEPRECATED_API=NPY_1_25_API_VERSION',
  # A tile stays in registers only if its loops are inlined with constant bounds.
  '-DCYTHON_INLINE=inline __attribute__((always_inline))',
  '-ffp-contract=fast',
  '-fno-math-errno',
  '-fno-tree-slp-vectorize',  # the vectors are explicit; this would pack addresses into them
]
if meson.get_compiler('c').get_id() == 'gcc'  # or it leaves a tile's loops rolled, and in memory
  c_args += ['--param=max-completely-peel-times=48', '--param=max-completely-peeled-insns=4000']
endif
directives = 'language_level=3,cdivision=True,wraparound=False,boundscheck='
directives += get_option('checked').to_string('True', 'False')

foreach name, recipe : modules
  source = custom_target(
    input: recipe[0] + '.pyx',
    output: name + '.c',
    depend_files: shared,
    command: [
      cython, '-X', directives, '--module-name', 'fastnmf._kernels.' + name,
      '-I', meson.project_source_root() / 'src', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  py.extension_module(
    name, source,
    c_args: c_args + recipe[1],
    dependencies: openmp,
    install: true,
    subdir: 'fastnmf/_kernels',
  )
endforeach

py.install_sources(
  '__init__.py', 'blas.py', 'config.py', 'team.pyi', 'threads.py',
  subdir: 'fastnmf/_kernels',
)

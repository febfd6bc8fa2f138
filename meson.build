project(
  'fastnmf', 'c',
  version: '0.1.0',
  meson_version: '>=1.13',
  default_options: ['buildtype=release', 'c_std=gnu17'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'src/fastnmf',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['_kernels'],
)
subdir('src/fastnmf/_kernels')

"""What a warm phone with a low battery would print, written after AOSP's source. None of it is from a real phone."""

PROPERTIES = """\
[dalvik.vm.heapsize]: [512m]
[ro.board.platform]: [gs201]
[ro.build.version.release]: [14]
[ro.build.version.release_or_codename]: [14]
[ro.build.version.sdk]: [34]
[ro.hardware]: [panther]
[ro.product.cpu.abi]: [arm64-v8a]
[ro.product.cpu.abilist32]: []
[ro.product.manufacturer]: [Google]
[ro.product.model]: [Pixel 7]
[ro.soc.manufacturer]: [Google]
[ro.soc.model]: [GS201]
"""
BATTERY = """\
Current Battery Service state:
  AC powered: false
  USB powered: false
  Wireless powered: false
  Max charging current: 0
  Max charging voltage: 0
  Charge counter: 731000
  status: 3
  health: 2
  present: true
  level: 17
  scale: 100
  voltage: 3702
  temperature: 413
  technology: Li-ion
"""
THERMAL = """\
IsStatusOverride: false
ThermalEventListeners:
\tcallbacks: 1
Thermal Status: 2
Cached temperatures:
\tTemperature{mValue=39.0, mType=3, mName=skin, mStatus=1}
HAL Ready: true
Current temperatures from HAL:
\tTemperature{mValue=44.516003, mType=3, mName=skin, mStatus=2}
\tTemperature{mValue=71.0, mType=0, mName=BIG, mStatus=0}
\tTemperature{mValue=NaN, mType=1, mName=G3D, mStatus=0}
\tTemperature{mValue=3.702, mType=6, mName=vbat, mStatus=0}
Current cooling devices from HAL:
\tCoolingDevice{mValue=3, mType=2, mName=thermal-cpufreq-2}
"""

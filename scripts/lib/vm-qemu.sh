# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # scripts/vm shares these variables.
# How scripts/vm starts QEMU and waits for it.

# Every CPU has these, so that the host's programs run. The model supplies the identity.
instructions=ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+movbe,+abm,+bmi1,+bmi2,+xsave,+xsaveopt,+avx,+avx2
instructions+=,+fma,+f16c,+aes,+pclmulqdq,+rdtscp,+rdrand,+pdpe1gb,+3dnowprefetch,+smep,+smap,+arat

qemu_pid=''

# QEMU's options double a comma that is part of a value.
quoted() { printf %s "${1//,/,,}"; }

add_processors() {
    local identity=vendor=AuthenticAMD,family=23,model=1,xlevel=0x8000001e
    [ "$vendor" = amd ] || identity=vendor=GenuineIntel,family=6,model=94,xlevel=0x80000008
    qemu+=(-cpu "qemu64,$identity,model-id=Emulated $cpu,$virtualization,+$instructions"
        -smp "$smp,sockets=$((1 + numa_nodes / 2)),threads=$threads")
    if $icount; then
        qemu+=(-accel 'tcg,thread=single' -icount "shift=$icount_shift,sleep=off" -rtc clock=vm)
    else
        qemu+=(-accel 'tcg,thread=multi')
    fi
}

add_numa_nodes() {
    local half=$((memory_mib / 2)) node start
    for node in 0 1; do
        qemu+=(-object "memory-backend-ram,id=node$node,size=${half}M"
            -numa "node,memdev=node$node,cpus=$((node * smp / 2))-$(((node + 1) * smp / 2 - 1))")
    done
    # From 2,816 MiB on, the chipset moves all but the first 2 GiB above the 4 GiB line.
    start=$((memory_mib >= 2816 && half >= 2048 ? half + 2048 : half))
    cpu_settings+=,node1_first_cpu=$((smp / 2)),node1_start=$((start << 20))
}

add_kernel() {
    local line='console=ttyS0 nmi_watchdog=0 oops=panic panic=-1 msr.allow_writes=on reboot=triple'
    # The TSC runs at exactly 1 GHz, and a busy host must not make Linux doubt its timers.
    line+=' tsc_early_khz=1000000 no_timer_check'
    # Linux would find a skew only if the host happened to run both CPUs during its short test.
    if [[ $model_options == *,tsc_skew_ns=* ]]; then line+=' tsc=unstable'; else line+=' tsc=reliable'; fi
    # Nor must perf lower its sample rate because an emulated interrupt is slow.
    line+=' sysctl.kernel.perf_cpu_time_max_percent=0'
    if $panic_on_warning; then line+=' panic_on_warn=1'; fi
    if $panic_on_unknown_nmi; then line+=' unknown_nmi_panic'; fi
    if [ -n "$distro" ]; then
        # A stock kernel starts faster without its self-tests and certificates.
        line+=' cryptomgr.notests initcall_blacklist=jent_mod_init,load_system_certificate_list'
        # It must not measure the TSC again, or take its own start on a slow machine for a lockup.
        line+=' pmtmr=0 nosoftlockup'
    fi
    qemu+=(-kernel "$kernel" -initrd "$work/initrd" -append "$line$append"
        -chardev "file,id=log,path=$(quoted "$log")" -serial chardev:log)
}

# Linux's 9p driver cannot restart after suspend, so the devices must keep their state. Only a
# PCI Express device can say that it does. Without ioeventfd, output is out when its write returns.
add_devices() {
    local slot=bus=express,x-pcie-pm-no-soft-reset=on,ioeventfd=off,addr=0
    local share=security_model=none,multidevs=remap
    qemu+=(-device 'pcie-root-port,id=express,chassis=1,hotplug=off'
        -device "virtio-serial-pci,max_ports=5,multifunction=on,$slot.0"
        -fsdev "local,id=host,path=/,readonly=on,$share"
        -device "virtio-9p-pci,fsdev=host,mount_tag=host,$slot.1"
        -fsdev "local,id=writable,path=$(quoted "$writable"),$share"
        -device "virtio-9p-pci,fsdev=writable,mount_tag=writable,$slot.2"
        -chardev 'file,id=stdout,path=/dev/fd/3' -device 'virtserialport,nr=1,chardev=stdout'
        -chardev 'file,id=stderr,path=/dev/fd/4' -device 'virtserialport,nr=2,chardev=stderr'
        -chardev "file,id=status,path=$(quoted "$work/status")"
        -device 'virtserialport,nr=3,chardev=status'
        -chardev "pipe,id=hang,path=$(quoted "$work/hang")" -device 'virtserialport,nr=4,chardev=hang'
        -chardev "pipe,id=monitor,path=$(quoted "$work/monitor")" -mon monitor)
    if $on_terminal; then
        qemu+=(-chardev 'stdio,id=terminal,signal=off' -device 'virtconsole,chardev=terminal')
    fi
}

# A reader that goes away must not stall the guest.
forward() { cat || cat >/dev/null; }

start_qemu() {
    local numa_nodes=1
    qemu=("$machine/qemu-system-x86_64" -nodefaults -display none -no-reboot -m "${memory_mib}M"
        -machine 'q35,smm=off,sata=off,smbus=off,i8042=off' -L /usr/share/seabios -L /usr/share/qemu)
    if $numa; then
        numa_nodes=2
        add_numa_nodes
    fi
    add_processors
    add_kernel
    add_devices

    mkfifo "$work"/{stdout,stderr,alive,hang,monitor.in}
    : >"$work/monitor.out"
    forward <"$work/stdout" &
    forward <"$work/stderr" >&2 &
    IBS_MODEL_LIBRARY=$machine/libibs_model.so IBS_MODEL_OPTIONS=$cpu_settings$model_options \
        setpriv --pdeathsig KILL "${qemu[@]}" <&0 \
        2>"$work/qemu-errors" 3>"$work/stdout" 4>"$work/stderr" 5>"$work/alive" &
    qemu_pid=$!
    exec {alive}<"$work/alive"
}

# Nobody writes to the pipe `alive`, so a read ends when QEMU does.
ends_within() {
    read -r -u "$alive" -t "$1" || [ $? -le 128 ]
}

stop_qemu() {
    [ -z "$qemu_pid" ] || kill "$qemu_pid" 2>/dev/null || true
    qemu_pid=''
}

# Fails if the time runs out.
wait_for_qemu() {
    local seconds
    for ((seconds = 0; timeout == 0 || seconds < timeout; seconds++)); do
        if ends_within 1; then
            qemu_pid=''
            wait
            return
        fi
        # This ends a suspend to RAM. The guest's own alarm could ring too early on a busy host.
        echo system_wakeup 1<>"$work/monitor.in"
    done
    # If the kernel still runs, init now lists the threads in the log.
    echo 1<>"$work/hang"
    ends_within 3 || true
    # An NMI that nobody claims puts a backtrace in the log.
    echo nmi 1<>"$work/monitor.in"
    ends_within 3 || kill -KILL "$qemu_pid"
    qemu_pid=''
    wait 2>/dev/null
    return 1
}

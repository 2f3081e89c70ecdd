# Runs /usr/bin/x265
seq 400000 | head -c $((176 * 144 * 3 / 2 * 8)) >frames.yuv
# Each instruction set has its own assembly, none of it with symbols or unwind tables.
for instructions in sse2 sse4 avx2; do
    for depth in 8 10; do
        x265 --input frames.yuv --input-res 176x144 --fps 25 --asm $instructions --output-depth $depth --preset slow \
            --frame-threads 1 --no-info --log-level none --no-progress -o video.hevc 2>/dev/null
        cksum video.hevc
    done
done

# Runs /usr/lib/chromium/chromium
# The browser looks for its resources beside itself.
for resource in /usr/lib/chromium/*; do
    ln -s "$resource" "$(dirname "$(command -v chromium)")" 2>/dev/null || true
done
browse() {
    chromium --headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update \
        --no-first-run --user-data-dir=data "$@" "file://$WORKLOADS/chromium.html" 2>/dev/null
}
browse --dump-dom | grep '^result'
browse --screenshot=page.png
sha256sum page.png
browse --print-to-pdf=page.pdf --no-pdf-header-footer
wc -c page.pdf

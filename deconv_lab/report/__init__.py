"""What travels without a kernel: matplotlib figures and the HTML report."""

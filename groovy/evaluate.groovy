// Compare the tumour that ki67qp found in the open image with your Tumor annotations.

def ki67qp = new GroovyClassLoader(getClass().classLoader).parseClass(new File('@LIBRARY@'))
ki67qp.newInstance(project: getProject(), current: getCurrentImageData(), log: this.&println)
    .evaluate()
